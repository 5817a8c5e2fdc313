"""fsspec's file systems for servers that need a login, made safe for passwords and for writing."""
