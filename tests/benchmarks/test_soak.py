from benchmarks.soak import soak


def test_a_short_soak_loses_nothing_and_repeats_nothing(tmp_path, clean_settings):
    outcome = soak(tmp_path, deliveries=100, seed=0, latency=0.02, is_short=True)
    assert outcome["problems"] == []
    assert outcome["kills"] == {"web": 1, "worker": 1, "trainer": 1}
    assert all(len(faults) > 2 and faults["most at once"] > 1 for faults in outcome["faults"].values())
    assert all(all(counts.values()) for counts in outcome["forges"].values())
