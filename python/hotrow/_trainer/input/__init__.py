"""Reading tables as people save them. Internal: the `hotrow` command is the interface."""
