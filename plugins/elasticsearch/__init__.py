"""`type: elasticsearch` indexes rows in Elasticsearch 7 to 9 or OpenSearch."""

from .output import ElasticsearchOutput

__all__ = ["ElasticsearchOutput"]
