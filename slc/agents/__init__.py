"""Trained controllers: acting, loading, and their modules in either framework."""
