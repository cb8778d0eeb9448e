"""The export `wasi:http/incoming-handler`."""

from wit_world.imports import wasi_http_types as types

from .._handlers import failed
from . import http
from .export import HOST, Export


class IncomingHandler(Export):
    def handle(self, request: types.IncomingRequest, response_out: types.ResponseOutparam) -> None:
        try:
            self.start()
            response = self.handlers.answer(HOST, http.receive(request))
            head = http.head(response)
        except BaseException as error:
            response = failed(HOST, error)
            head = http.head(response)
        http.respond(response_out, head, response.content)
