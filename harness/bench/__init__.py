"""The cost benchmark behind `harness bench`: runs workloads on several models and ranks the models by cost."""
