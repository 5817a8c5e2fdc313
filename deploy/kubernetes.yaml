# A cluster for Dask's Kubernetes operator, at tcp://annotate-scheduler:8786 within its namespace.
# Build the Dockerfile, and put the image's name in your registry for `annotate-dask:0.1.0`.
# The secret `annotate-s3` holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: annotate
spec:
  worker:
    replicas: 8
    spec:
      containers:
        - name: worker
          image: annotate-dask:0.1.0
          # Dask would otherwise divide the limit by the number of the node's cores.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 3GiB, --no-dashboard]
          envFrom:
            - secretRef: { name: annotate-s3 }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 3Gi }
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: annotate-dask:0.1.0
          args: [dask, scheduler]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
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
# Anyone who reaches the scheduler or a worker can run code there. So only the cluster's own pods,
# the operator, and pods of this namespace that have the label `annotate-dask/client: "true"` may.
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
