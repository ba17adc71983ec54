import pytest

from thrice.events.catalog.stream import Catalog
from thrice.events.definitions.cases import Case
from thrice.events.refusals import InvalidRequest
from thrice.events.runs.plans import Source
from thrice.services.planning.sides import choose_sides


def test_a_case_with_no_output_and_no_target_lists_its_columns():
    case = Case(vars={"question": "When?", "generated_text": "At noon."})
    with pytest.raises(InvalidRequest, match=r"are: question, generated_text\. .* columns: \{output: "):
        choose_sides(Catalog(), (), None, False, Source.TARGET, [case])
