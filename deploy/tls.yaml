# Dask's settings in the image: it speaks only TLS, and only to those who have this certificate.
# One self-signed certificate is the authority's, the servers' and the clients'.
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: &certificate /home/annotate/keys/certificate.pem
      client: &keys { cert: *certificate, key: /home/annotate/keys/key.pem }
      scheduler: *keys
      worker: *keys
