apiVersion: v2
name: clickwake
description: Real-time click and campaign-interest prediction on Kafka, Faust, Redis and Triton
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
