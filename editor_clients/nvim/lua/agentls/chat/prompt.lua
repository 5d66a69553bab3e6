--- The buffer in which prompts are written. Whatever could not be sent comes back to it.
local mentions = require("agentls.chat.mentions")
local signal = require("agentls.signal")
local ui = require("agentls.ui")

local api = vim.api
local M = {}

--- The question that was open when the draft was begun. One that opens later does not take the draft for its answer.
M.question = nil ---@type string?

local namespace = api.nvim_create_namespace("agentls.prompt")
local hint_namespace = api.nvim_create_namespace("agentls.prompt.hint")
local buffer ---@type integer?
local shown_hint ---@type string?
local rescued = { "" } -- the text of a buffer that was wiped out
local recall ---@type { position: integer, draft: string }?

local function decorate()
  if not buffer or not api.nvim_buf_is_loaded(buffer) then
    return
  end
  api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  local lines = api.nvim_buf_get_lines(buffer, 0, 200, false)
  for row, line in ipairs(lines) do
    for _, mention in ipairs(mentions.find(line)) do
      api.nvim_buf_set_extmark(
        buffer,
        namespace,
        row - 1,
        mention.from,
        { end_col = mention.to, hl_group = "AgentlsPath" }
      )
    end
  end
  signal.emit("draft_changed")
end

function M.buffer()
  if buffer and api.nvim_buf_is_loaded(buffer) then
    return buffer
  end
  local created = ui.scratch("prompt")
  buffer, shown_hint = created, nil
  api.nvim_buf_set_lines(created, 0, -1, true, rescued)
  api.nvim_buf_attach(created, false, { on_lines = vim.schedule_wrap(decorate) })
  api.nvim_create_autocmd("BufUnload", {
    buffer = created,
    callback = function()
      rescued = api.nvim_buf_get_lines(created, 0, -1, true)
    end,
  })
  signal.emit("prompt_created", created)
  vim.bo[created].filetype = "agentls_prompt"
  decorate()
  return created
end

--- Shows a hint while there is no draft.
function M.invite(hint, question)
  local is_empty = api.nvim_buf_get_offset(M.buffer(), api.nvim_buf_line_count(M.buffer())) <= 1
  if is_empty then
    M.question = question
  end
  hint = is_empty and hint or ""
  if hint ~= shown_hint then
    shown_hint = hint
    api.nvim_buf_set_extmark(M.buffer(), hint_namespace, 0, 0, { id = 1, virt_text = { { hint, "AgentlsMuted" } } })
  end
end

function M.text()
  return vim.trim(table.concat(api.nvim_buf_get_lines(M.buffer(), 0, -1, true), "\n"))
end

local function set(content)
  vim.bo[M.buffer()].modifiable = true
  api.nvim_buf_set_lines(M.buffer(), 0, -1, true, vim.split(content, "\n", { plain = true }))
end

--- Empties the buffer, and returns what it held.
function M.take()
  local content = M.text()
  set("")
  recall = nil
  return content
end

--- Puts text back, above whatever has been typed since.
function M.give_back(content)
  local draft = M.text()
  set(draft == "" and content or content .. "\n\n" .. draft)
end

function M.append(content)
  local draft = M.text()
  set(draft == "" and content or draft .. (content:find("\n") and "\n" or " ") .. content)
end

--- Steps through earlier prompts (-1 for older), and past the newest back to the draft.
function M.recall(prompts, step)
  recall = recall or { position = #prompts + 1, draft = M.text() }
  recall.position = math.max(1, math.min(recall.position + step, #prompts + 1))
  if prompts[recall.position] then
    set(prompts[recall.position].text)
  else
    set(recall.draft)
    recall = nil
  end
end

return M
