"""Tables as people save them, and the tables of labels."""
