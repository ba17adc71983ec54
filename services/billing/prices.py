"""The terms on which a model is used, as a run freezes them."""

from thrice.events.ledger.costs import ModelTerms
from thrice.services.settings import Settings


def terms_of(settings: Settings, tenant: str, name: str) -> ModelTerms:
    model = settings.model(tenant, name)
    return ModelTerms(
        name=model.name or name,
        provider=model.provider_name,
        in_house=model.in_house,
        own_key=model.own_key,
        price=model.price,
    )
