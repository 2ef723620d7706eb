"""From a database, or a file as people save it, to typed columns: the one path for init, refresh and quotes."""
