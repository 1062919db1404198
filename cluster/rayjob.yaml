# A search on Kubernetes, with KubeRay 1.6 or later: kubectl apply -f cluster/rayjob.yaml
# Build the Dockerfile and push it, then fill in the values marked FILL_IN. The secret `landrace`
# holds the variables for S3 and MLflow. docs/cluster.md has every command.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: landrace
spec:
  entrypoint: >-
    landrace search s3://FILL_IN_BUCKET/leaves.zip --out s3://FILL_IN_BUCKET/runs/leaves
    --budget 8h --gpus 4
  # If the head is lost, a new cluster runs the same command, which resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      # The head reads the data and runs the driver. It never trains.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: &image FILL_IN_IMAGE
              envFrom: &variables [{secretRef: {name: landrace}}]
              resources:
                requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 50Gi}
                limits: {cpu: "4", memory: 12Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: ray-worker
                image: *image
                envFrom: *variables
                resources:
                  requests: {cpu: "3", memory: 12Gi, ephemeral-storage: 50Gi}
                  limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
