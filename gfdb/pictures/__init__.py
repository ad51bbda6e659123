"""Tables as pictures, and a database as a page."""
