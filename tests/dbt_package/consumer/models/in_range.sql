select *
from {{ ref('blocks') }}
where {{ fsc_utils.dynamic_range_predicate(source=ref('pending_blocks'), predicate_column='block') | replace('block', 'height') }}
