# A relay that needs no account. It serves local/flags.yaml, and follows your edits to it.
#
#   docker compose -f deploy/compose.yaml up --build
#   curl -H 'Authorization: local' http://127.0.0.1:8030/sdk/flags
#
# The status page is at http://127.0.0.1:8032/flagz. To serve a real environment, remove
# "command", set its SDK key in place of "local", and set FLAGPIPE_CACHE_DIR. For SDKs in
# daemon mode, run it with USE_REDIS=true in your shell, and with --profile redis before "up".
name: flagpipe
services:
  flagpipe:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [--file, /etc/flagpipe/flags.yaml]
    environment:
      LD_ENV_local: local # an environment's name, and the key that its SDKs use
      FLAGPIPE_ADMIN: ":8032"
      FLAGPIPE_OVERRIDES_DIR: /etc/flagpipe/overrides # so local/overrides/local.yaml overrides that environment
      # FLAGPIPE_CACHE_DIR: /var/cache/flagpipe
      USE_REDIS: ${USE_REDIS:-false}
      REDIS_HOST: redis
    ports:
      - 127.0.0.1:8030:8030
      - 127.0.0.1:8032:8032
    volumes:
      # A folder, because a mounted file does not follow an editor that saves by renaming.
      - ./local:/etc/flagpipe:ro
      - cache:/var/cache/flagpipe
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s

  redis:
    profiles: [redis]
    image: redis:7-alpine
    ports:
      - 127.0.0.1:6379:6379

volumes:
  cache:
