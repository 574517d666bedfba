"""How well labels can be told from things that are not the object, and which images two sets share."""
