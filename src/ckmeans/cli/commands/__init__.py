"""One module for each subcommand. `main` imports only the one that it runs."""
