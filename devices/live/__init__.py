"""What a web process does beside answering requests: the sockets, and the chores around them."""
