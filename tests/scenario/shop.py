"""A small Django site that keeps its sessions and its products in the cache."""

import logging
import sys
import threading

import django
from django.conf import settings
from django.core import signals
from django.core.cache import cache, close_caches
from django.core.cache.backends.memcached import PyMemcacheCache
from django.core.cache.backends.redis import RedisCache
from django.core.handlers.wsgi import WSGIHandler
from django.http import JsonResponse
from django.urls import path

current = threading.local()


class NotesFailedReads:
    """Django takes a session that it cannot read for none, which would hide the error."""

    def get(self, *arguments, **options):
        try:
            return super().get(*arguments, **options)
        except Exception as error:
            current.error = error
            raise


class Redis(NotesFailedReads, RedisCache):
    pass


class Memcached(NotesFailedReads, PyMemcacheCache):
    pass


def note_exception(**_):
    current.error = sys.exception()


def log_in(request):
    request.session["visits"] = 0
    return JsonResponse({"visits": 0})


def browse(request):
    if "visits" not in request.session:
        return JsonResponse({}, status=401)
    request.session["visits"] += 1
    keys = [f"product:{number}" for number in request.GET.getlist("product")]
    versions = cache.get_many(keys)
    return JsonResponse({"visits": request.session["visits"], "products": versions})


def edit(request):
    key = f"product:{request.GET['product']}"
    if "version" in request.GET:
        cache.set(key, int(request.GET["version"]), timeout=3600)
    else:
        cache.delete(key)
    return JsonResponse({})


urlpatterns = [path("login", log_in), path("browse", browse), path("edit", edit)]


def application(cache_settings, keeps_connections):
    settings.configure(
        ALLOWED_HOSTS=["testserver"],
        CACHES={"default": cache_settings},
        MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="scenario",
        SESSION_ENGINE="django.contrib.sessions.backends.cache",
    )
    django.setup()
    logging.disable()
    signals.got_request_exception.connect(note_exception)
    # Django keeps Redis connections, and closes memcached's after each page unless told not to.
    if keeps_connections:
        signals.request_finished.disconnect(close_caches)
    return WSGIHandler()
