"""What is kept on disk. Each kind of file is a model, and goes through `files`."""
