"""Reading and writing files safely, on a local disk or a server, whatever they hold."""
