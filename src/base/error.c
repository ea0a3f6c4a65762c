#include "base/error.h"

GQuark mutuald_error_quark(void)
{
    return g_quark_from_static_string("mutuald");
}

bool fail(GError **error, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(MUTUALD_ERROR, (int)code, format, arguments));
    va_end(arguments);
    return false;
}

bool fail_with(GError **error, GError **cause)
{
    g_propagate_error(error, g_steal_pointer(cause));
    return false;
}

bool error_is(const GError *error, ErrorCode code)
{
    return g_error_matches(error, MUTUALD_ERROR, (int)code);
}

ExitStatus error_exit_status(const GError *error)
{
    if (error_is(error, ERROR_CONFIG) || error_is(error, ERROR_MISFIT) ||
        error->domain == G_OPTION_ERROR)
        return EXIT_USAGE;
    return error_is(error, ERROR_REFUSED) || error_is(error, ERROR_GUARD) ? EXIT_REFUSED
                                                                          : EXIT_FAILED;
}
