"""What leaves the system: MLflow runs and registered models, scores, the HTTP endpoint and reports."""
