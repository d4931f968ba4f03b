# See docs/deploy.md.
name: coralbot

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  bot:
    <<: *confined
    build:
      context: .
      target: ${BOT_TARGET:-cpu}
    restart: unless-stopped
    # The worker gets a minute to finish the job in hand.
    stop_grace_period: 75s
    # For a reverse proxy on this host, for TLS termination.
    ports: ["127.0.0.1:8000:8000"]
    env_file:
      - path: coralbot.env
        required: false
    volumes:
      - home:/var/lib/coralbot
      - exchange:/exchange
    logging:
      driver: local

  # Snapshot in, bundle out. It sees neither the bot's credentials nor its databases.
  trainer:
    <<: *confined
    profiles: [gpu]
    build:
      context: .
      target: gpu
    # `up --build` skips a service whose profile is off, so each run rebuilds it if the checkout has changed.
    pull_policy: build
    command: [train, /exchange/snapshot.db, --out=/exchange/reviewers.npz]
    healthcheck:
      disable: true
    volumes:
      - trainer-home:/var/lib/coralbot
      - exchange:/exchange
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  home:
  exchange:
  trainer-home:
