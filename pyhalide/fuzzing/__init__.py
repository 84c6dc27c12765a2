"""`pyhalide fuzz`: checks numbered random candidates, and shrinks each distinct failure."""
