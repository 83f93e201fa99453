/* Hooks of -finstrument-functions that do nothing. Linked last, the second has no room for a probe. */
__attribute__((no_instrument_function)) void __cyg_profile_func_enter(void *function, void *caller)
{
}

__attribute__((no_instrument_function)) void __cyg_profile_func_exit(void *function, void *caller)
{
}
