"""The harness of the end-to-end tests: hosts in namespaces, controllers, and traffic."""
