services:
  reame:
    build: .
    command: [run, "${REAME_MODEL:-qwen2.5-1.5b}", --serve, --host, 0.0.0.0]
    # Passed on from your shell or from .env, if set there.
    environment: [REAME_API_KEY, HF_TOKEN]
    # For this machine only. Set REAME_API_KEY before you open it to others.
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["reame:/data"]
    restart: unless-stopped
    # A stop gives running requests 20 s, and the cache's last writes 8 s.
    stop_grace_period: 45s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  reame:
