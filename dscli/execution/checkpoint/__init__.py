"""`--checkpoint`: finished work is kept, and a later run does only what is missing."""
