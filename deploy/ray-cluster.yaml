# Needs KubeRay 1.6 or later, which keeps a new token in the Secret `automator`. Set `image` to your own copy.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: automator-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: automator
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # the head's CPUs are for the jobs' drivers
    template:
      metadata:
        labels:
          mlflow-client: "true"
      spec:
        securityContext:
          runAsNonRoot: true
          fsGroup: 1000
        containers:
          - name: ray-head
            image: ensemble-automator:0.1.0
            env:
              - name: MLFLOW_TRACKING_URI
                value: http://mlflow:5000
            envFrom:
              - secretRef: # such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
                  name: automator-storage
                  optional: true
            resources:
              requests: { cpu: "2", memory: 8Gi }
              limits: { cpu: "2", memory: 8Gi }
            volumeMounts:
              - name: runs # so that --resume outlives the pod
                mountPath: /home/ray/automator-runs
        volumes:
          - name: runs
            persistentVolumeClaim:
              claimName: automator-runs
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext:
            runAsNonRoot: true
          containers:
            - name: ray-worker
              image: ensemble-automator:0.1.0
              envFrom:
                - secretRef:
                    name: automator-storage
                    optional: true
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
