"""`Dataset`, its iterator and the base of the loaders: the front that users hold."""
