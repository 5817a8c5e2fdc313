#!/bin/sh
# The image's entry point. It runs its arguments, unless they would start an unprotected server.
case " $* " in
*" prefect server start "*)
    if [ -z "$PREFECT_SERVER_API_AUTH_STRING" ]; then
        echo "Give the Prefect server a password in PREFECT_SERVER_API_AUTH_STRING." >&2
        exit 2
    fi
    ;;
*" dask scheduler "* | *" dask worker "* | *" dask spec "*)
    certificate=${DASK_DISTRIBUTED__COMM__TLS__CA_FILE:-/home/annotate/keys/certificate.pem}
    if [ ! -r "$certificate" ]; then
        echo "Dask needs a certificate: mount certificate.pem and key.pem in /home/annotate/keys." >&2
        exit 2
    fi
    ;;
esac
exec "$@"
