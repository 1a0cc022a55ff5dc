# One line for each plugin, in alphabetical order.
