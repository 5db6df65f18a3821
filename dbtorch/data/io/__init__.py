"""Tables read from files and written to them, whatever their format."""
