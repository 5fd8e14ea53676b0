"""Model capabilities, pricing, and the strategies that plan how each request conveys tool changes."""
