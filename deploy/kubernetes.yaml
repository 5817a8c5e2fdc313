# A cluster for Dask's Kubernetes operator, at tls://annotate-scheduler:8786 within its namespace.
# Build the Dockerfile, and put the image's name in your registry for `annotate-dask:0.3.0`.
# The secret `annotate-s3` holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.
# The pods start only once Dask's certificate and the dashboard's token exist too:
#   openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=annotate -keyout key.pem -out certificate.pem
#   openssl rand -hex 24 | tr -d '\n' > token
#   kubectl create secret generic annotate-keys --from-file=certificate.pem --from-file=key.pem --from-file=token
# The pod that runs `annotate` mounts that secret as the workers do.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: annotate
spec:
  worker:
    replicas: 8
    spec:
      securityContext: &user { runAsNonRoot: true, fsGroup: 1000 }
      volumes: &volumes
        - name: keys
          secret: { secretName: annotate-keys, defaultMode: 0440 }
      containers:
        - name: worker
          image: annotate-dask:0.3.0
          # Dask would otherwise divide the limit by the number of the node's cores.
          args: [dask, worker, "tls://annotate-scheduler:8786", --name, $(DASK_WORKER_NAME), --nthreads, "1",
                 --memory-limit, 3GiB, --no-dashboard, --preload, annotate_dask.cluster.guarded]
          volumeMounts: &mounts
            - { name: keys, mountPath: /home/annotate/keys, readOnly: true }
          envFrom:
            - secretRef: { name: annotate-s3 }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 3Gi }
  scheduler:
    spec:
      securityContext: *user
      volumes: *volumes
      containers:
        - name: scheduler
          image: annotate-dask:0.3.0
          args:
            - dask
            - spec
            - --spec
            - >-
              {"cls": "annotate_dask.cluster.guarded.GuardedScheduler",
              "opts": {"protocol": "tls", "port": 8786, "dashboard_address": ":8787"}}
          env:
            - name: ANNOTATE_DASHBOARD_TOKEN
              valueFrom: { secretKeyRef: { name: annotate-keys, key: token } }
          volumeMounts: *mounts
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            tcpSocket: { port: http-dashboard }
            periodSeconds: 10
          resources:
            requests: { cpu: "1", memory: 2Gi }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: annotate
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP }
---
# As a second defence, only the cluster's own pods, the operator, and pods of this namespace that
# have the label `annotate-dask/client: "true"` can reach the scheduler and the workers.
# This takes effect only if the network plugin enforces network policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: annotate
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: annotate }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { dask.org/cluster-name: annotate }
        - podSelector:
            matchLabels: { annotate-dask/client: "true" }
        # The namespace in which the operator is installed.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
