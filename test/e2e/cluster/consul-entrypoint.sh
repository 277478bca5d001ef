#!/bin/sh
# Behaves as the official Consul image's entrypoint does, in all that legate could depend on.
set -e

case $1 in
  agent)
    shift
    set -- consul agent -data-dir=/consul/data -config-dir=/consul/config "$@"
    ;;
  acl | catalog | info | kv | members | services | version) set -- consul "$@" ;;
esac

if [ "$1" != consul ] || [ -n "${CONSUL_DISABLE_PERM_MGMT+set}" ]; then
  exec "$@"
fi

for dir in /consul/data /consul/config; do
  [ "$(stat -c %u $dir)" = "$(id -u consul)" ] || chown consul:consul $dir
done
[ "$(id -u)" = 0 ] || exec "$@"

shift
exec start-stop-daemon -S -c consul:consul -p /nonexistent -x /bin/consul -- "$@"
