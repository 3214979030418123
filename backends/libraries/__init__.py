"""What the engines over other people's libraries have in common."""
