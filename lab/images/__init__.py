"""The programs inside the stand-in images. They share no code with the collection."""
