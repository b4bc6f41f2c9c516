"""HeldOutPoints made for one posterior p stand for another q, with weights q / p."""
