"""A Lisp in a container, through the `docker` or `podman` command."""
