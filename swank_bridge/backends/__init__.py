"""The ways to talk to a Lisp. Each starts jobs and reports on them in the same terms."""
