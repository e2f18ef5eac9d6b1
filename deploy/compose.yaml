# The scheduler, its database, and a proxy with a login. docs/deployment.md has the steps.
name: fsc

services:
  fsc:
    build: { context: .., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    depends_on:
      db: { condition: service_healthy }
    environment:
      START_GHA_TASKS: ${START_GHA_TASKS:?Write START_GHA_TASKS=true or false in deploy/.env}
      FSC_DATABASE_URL_FILE: /run/secrets/database_url
      GITHUB_TOKEN_FILE: /run/secrets/github_token
      FSC_ALERT_URLS_FILE: /run/secrets/alert_urls
    secrets: [database_url, github_token, alert_urls]
    volumes:
      - ./fsc.toml:/etc/fsc/fsc.toml:ro
      - state:/var/lib/fsc
    networks:
      default:
      front: { ipv4_address: 172.29.71.3 } # Fixed, since nginx looks a name up only once.

  db:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: fsc
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
    secrets: [database_password]
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fsc]
      interval: 5s
      start_period: 1m

  proxy:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [fsc]
    # Passwords cross this port in clear text. Give nginx.conf a certificate before you open it further.
    ports: ["127.0.0.1:8080:8080"]
    secrets: [htpasswd]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    networks:
      front: { ipv4_address: 172.29.71.2 } # The one address that fsc.toml trusts.

networks:
  front:
    ipam:
      config: [subnet: 172.29.71.0/29]

volumes:
  state:
  database:

secrets:
  database_password: { file: secrets/database_password }
  database_url: { file: secrets/database_url }
  github_token: { file: secrets/github_token }
  alert_urls: { file: secrets/alert_urls }
  htpasswd: { file: secrets/htpasswd }
