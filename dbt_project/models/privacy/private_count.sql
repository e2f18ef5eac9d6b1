{{ config(
    materialized='udaf',
    docs=fsc_utils.docs_colour('udaf'),
    meta={'parameter_list': 'person varchar', 'returns': 'integer', 'entry_point': 'PrivateCount'},
) }}

{% set threshold = var('PRIVACY_THRESHOLD', 5) | int(5) %}

{% if target.type == 'snowflake' %}
class PrivateCount:
    def __init__(self):
        self.people = set()

    @property
    def aggregate_state(self):
        return self.people

    def accumulate(self, person):
        if person is not None:
            self.people.add(person)

    def merge(self, people):
        self.people |= people

    def finish(self):
        return len(self.people) if len(self.people) >= {{ threshold }} else None
{% else %}
case when count(distinct person) >= {{ threshold }} then count(distinct person) end
{% endif %}
