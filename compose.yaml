services:
  reame:
    build: .
    command: [run, "${REAME_MODEL:-qwen2.5-1.5b}", --serve, --host, 0.0.0.0]
    # Passed on from your shell, or from a file named .env.
    environment:
      REAME_API_KEY: ${REAME_API_KEY:?set it to a secret, in your shell or in .env}
      HF_TOKEN:
    # For this machine only. To serve others, put a proxy with TLS in front: see docs/deploy.md.
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["reame:/data"]
    restart: unless-stopped
    # A stop gives running requests 20 s, and the cache's last writes 8 s.
    stop_grace_period: 45s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  reame:
