# Put agent.toml, and its secrets as NAME=value lines in a file named environment, beside this file.
name: nightdesk

services:
  nightdesk:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    # Longer than `shutdown_grace`, so that a call which must not be repeated can finish.
    stop_grace_period: 30s
    env_file: environment
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./agent.toml:/desk/agent.toml:ro
      - data:/desk/data

volumes:
  data:
