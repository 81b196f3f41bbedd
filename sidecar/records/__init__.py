"""Records between the wire and the engine: decoded only as far as the queries need."""
