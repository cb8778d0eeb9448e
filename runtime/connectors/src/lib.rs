//! The content pipeline: it reads connectors' sources page by page, and hands the items to destinations.
