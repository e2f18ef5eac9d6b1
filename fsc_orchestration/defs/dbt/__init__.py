"""The `dbt` code location: the asset graph, native runs and the warehouse export."""
