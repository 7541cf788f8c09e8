"""Reading tables as people save them. Private: the `hotrow` command is the interface."""
