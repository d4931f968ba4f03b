from coralbot.domain.rate_limits import RateLimit, RateLimiter


def test_the_wait_is_the_longest_of_the_full_limits_for_that_key():
    limiter = RateLimiter([RateLimit(2, 60), RateLimit(3, 600)])
    limiter.count(0, "a", uses=2)
    assert [limiter.seconds_to_wait(now, "a") for now in (10, 60)] == [50, 0]
    limiter.count(60, "a")
    assert [limiter.seconds_to_wait(60, key) for key in "ab"] == [540, 0]


def test_a_use_booked_ahead_counts_but_setting_the_clock_back_blocks_nobody():
    limiter = RateLimiter([RateLimit(1, 1)])
    limiter.count(1_000)
    assert (limiter.seconds_to_wait(999), limiter.seconds_to_wait(0)) == (2, 0)
