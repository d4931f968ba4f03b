"""All SQL: migrations, the graph, the job queue and the model registry."""
